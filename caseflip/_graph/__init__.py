"""All that knows LangGraph's insides: a graph's structure, the recorder and the driver."""
