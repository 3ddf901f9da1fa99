"""The review console, a small web app over a state folder."""
