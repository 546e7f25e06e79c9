"""Every setting, declared once. Keywords, their types, flags, TOML keys and the reference page derive from it."""
