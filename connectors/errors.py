"""The error of sources and sinks."""


class ConnectorError(Exception):
    """A source or sink cannot go on. The message is for the user."""
