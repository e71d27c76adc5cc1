"""The explorer: a page that turns looking around into requests. It uses only the public API of `targets`."""
