"""Reading configs, overriding their settings, and choosing one for a user's folder."""
