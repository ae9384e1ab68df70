"""The built-in methods and selectors. Each is a plugin with its own entry point."""
