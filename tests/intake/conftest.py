from tests.intake.routes import send  # noqa: F401
