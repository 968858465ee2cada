"""HTTP and chat clients, the parsing of their responses, and the bridge that calls them from synchronous code."""
