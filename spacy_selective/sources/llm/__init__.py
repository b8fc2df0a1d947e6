"""A chat model behind the OpenAI protocol, as an annotator."""
