"""A model behind one or more OpenAI-compatible servers."""
