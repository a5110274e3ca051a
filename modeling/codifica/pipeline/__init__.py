"""The stages that turn a text into its record, and the protocols of the models that they call."""
