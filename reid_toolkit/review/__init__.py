"""The label-review server and its page."""
