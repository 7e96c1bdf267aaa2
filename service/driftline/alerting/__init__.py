"""From findings to alerts, and from alerts to the people who are told of them."""
