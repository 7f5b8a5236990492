from app.tables.formats import JSON, LIGHT_BYTES
from app.tables.upload import Upload, inflated, is_known, is_light, recognise

__all__ = ["JSON", "LIGHT_BYTES", "Upload", "inflated", "is_known", "is_light", "recognise"]
