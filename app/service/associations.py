"""Which label goes with which component."""

from dataclasses import dataclass

from app.core.associations import Kind, LabelTotals
from app.errors import Notice, listing
from app.model.model import Model
from app.pipeline.dataset import Uploaded
from app.pipeline.gaps import Gaps
from app.pipeline.labels import LabelSurvey
from app.pipeline.opening import ApplyOptions, open_for_model
from app.service.applying import FirstComponents, ScoreOptions, requested_encoder, scoring
from app.service.arrays import Cells
from app.service.context import Service
from app.tables.table import Block
from app.tables.upload import Upload
from app.tables.writers import to_csv


class AssociationOptions(ApplyOptions, FirstComponents):
    pass


@dataclass
class LabelAssociation:
    """For each component, the share of its variance that the label accounts for, and the F test's p-value.

    Whole numbers are `categorical` if their groups' means lie far from a straight line, as those of batches may.
    """

    column: str
    kind: Kind
    r_squared: Cells
    p_value: Cells


@dataclass
class Associations:
    model_id: str
    component_names: list[str]
    labels: list[LabelAssociation]
    warnings: list[Notice]

    def as_csv(self) -> bytes:
        figures = [f"{name}_{figure}" for figure in ("r_squared", "p_value") for name in self.component_names]
        return to_csv(["column", "kind", *figures], (vars(label).values() for label in self.labels))


def associations(service: Service, model: Model, upload: Upload, options: AssociationOptions) -> Associations:
    projection = scoring(model, requested_encoder(service, model, options), options.n_components, ScoreOptions())
    scan = open_for_model(upload.open, model, options, service.settings, every_row=False)
    step, names = projection.step, list(projection.heading.numbers)
    scan = scan.selecting(sparse=projection.takes_sparse and scan.table.is_sparse)
    survey = LabelSurvey(scan, model, len(names))

    def work(block: Block) -> tuple[dict[str, LabelTotals], Gaps]:
        scores, gaps = step(block)
        return survey.totals_of(block, scores.values), gaps

    def one_pass(rows: Uploaded) -> Gaps:
        total = Gaps()
        for totals, gaps in rows.scan.map(work, rows.workers):
            survey.add(totals)
            total += gaps
        return total

    categories = {name: scan.selected.labels[name] for name in model.encoder.levels}
    gaps = survey.run(Uploaded(scan, service.workers, upload.scratch), categories, one_pass)
    found, warnings = survey.associations(), [*scan.notices, *gaps.notices(step.encoder, "Left out")]
    if passed_over := [name for name in survey.columns if name not in found]:
        message = f"Passed over for having one value, or too many to form groups: {listing(passed_over)}."
        warnings.append(Notice("labels_passed_over", message, passed_over))
    elif not found:
        warnings.append(Notice("no_labels", "The table has no label column to set against the components."))
    labels = [LabelAssociation(name, each.kind, each.r_squared, each.p_value) for name, each in found.items()]
    return Associations(model.id, names, labels, warnings)
