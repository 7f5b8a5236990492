import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.core.tables import correlated
from tests.support import Server, answer, problem, wait_until

ROWS = correlated(10, 3)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Clients of two server processes that share one store."""
    folder = tmp_path_factory.mktemp("shared")
    with Server(folder) as one, Server(folder) as other:
        yield one.client, other.client


def point(client, name, model):
    return client.put(f"/v1/aliases/{name}", json={"model_id": model["id"]})


def test_an_alias_stands_for_its_model_and_moves_at_once(client):
    alias = {"id": "moving"}
    for count in 1, 2:
        model = client.fit(ROWS, n_components=count)
        expected = {"name": "moving", "model_id": model["id"]}
        assert answer(point(client, "moving", model)) == answer(client.get("/v1/aliases/moving")) == expected
        response = client.apply(alias, "transform", ROWS)
        assert response.headers["pca-model-id"] == model["id"]
        assert answer(response)["data"] == client.scores(model, ROWS)
        assert answer(client.apply(alias, "append", ROWS), 201)["parents"] == [model["id"]]


def test_an_alias_set_to_another_takes_its_model_and_does_not_follow_it(client):
    old, new = client.fit(ROWS), client.fit(ROWS)
    point(client, "leader", old)
    point(client, "follower", {"id": "leader"})
    point(client, "leader", new)
    assert answer(client.get("/v1/aliases/follower"))["model_id"] == old["id"]


def test_a_model_cannot_be_deleted_while_an_alias_names_it(client):
    model = client.fit(ROWS)
    point(client, "keeper", model)
    for name in model["id"], "keeper":
        assert "'keeper'" in problem(client.delete(f"/v1/models/{name}"), 409, "model_in_use")["detail"]
    assert client.delete("/v1/aliases/keeper").status_code == 204
    problem(client.delete("/v1/aliases/keeper"), 404, "alias_not_found")
    problem(client.get("/v1/models/keeper"), 404)
    assert client.delete(f"/v1/models/{model['id']}").status_code == 204
    problem(point(client, "keeper", model), 404, "model_not_found")


@pytest.mark.parametrize("name", ["Live", "m_1", "-a", ".a", "a" * 64, "a%0A", "%C3%A9", "file", "merge", "import"])
def test_a_name_outside_the_rule_is_refused(client, name):
    problem(point(client, name, client.fit(ROWS)), 422, "invalid_alias")
    problem(client.get(f"/v1/aliases/{name}"), 404)


def test_the_list_pages_through_the_aliases_by_name(client):
    model, names = client.fit(ROWS), ["0", "0-a", "0.a", "00", "0" * 63]
    for name in reversed(names):
        point(client, name, model)
    listed, options = [], {"limit": 2}
    while options.get("cursor", True):
        page = answer(client.get("/v1/aliases", params=options))
        listed += [item["name"] for item in page["items"]]
        options["cursor"] = page["next_cursor"]
    assert listed[:5] == names
    assert listed == sorted(set(listed))


def test_another_process_sees_an_alias_move_and_go(pair):
    one, other = pair
    for model in one.fit(ROWS), one.fit(ROWS):
        point(one, "seen", model)
        wait_until(lambda model=model: answer(other.get("/v1/models/seen")) == model)
    one.delete("/v1/aliases/seen")
    wait_until(lambda: other.get("/v1/models/seen").status_code == 404)


def test_a_delete_racing_an_alias_move_in_another_process_leaves_no_alias_dangling(pair):
    one, other = pair
    safe = one.fit(ROWS)
    with ThreadPoolExecutor(1) as pool:
        for trial in range(60):
            point(one, "raced", safe)
            model = one.fit(ROWS)
            moving = pool.submit(point, other, "raced", model)
            time.sleep(trial % 10 / 5000)  # sweeps the delete across the move
            outcome = one.delete(f"/v1/models/{model['id']}").status_code, moving.result().status_code
            assert outcome in [(204, 404), (409, 200)]
            target = answer(one.get("/v1/aliases/raced"))["model_id"]
            assert answer(one.get(f"/v1/models/{target}")) == (safe if outcome == (204, 404) else model)


def test_an_alias_keeps_answering_while_its_models_are_replaced_and_deleted(pair):
    one, other = pair
    first = one.fit(ROWS)
    point(one, "steady", first)

    def replace(old):
        for _ in range(30):
            point(one, "steady", new := one.fit(ROWS))
            assert one.delete(f"/v1/models/{old['id']}").status_code == 204
            old = new

    with ThreadPoolExecutor(1) as pool:
        replacing = pool.submit(replace, first)
        statuses = {other.get("/v1/models/steady").status_code for _ in range(300)}
        replacing.result()
    assert statuses == {200}
