"""What every host's adapter shares, so that each is only a translation."""


# What a decorated function needs in order to behave inside LangChain, shared with the integration.
# Nothing here imports LangChain until it is already running.
