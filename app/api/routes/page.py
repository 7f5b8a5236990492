from app.api.operations import Router

router = Router("page")
