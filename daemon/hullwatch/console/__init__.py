"""The review console, a small web app over a state folder."""

TOKEN_VARIABLE = "HULLWATCH_CONSOLE_TOKEN"
