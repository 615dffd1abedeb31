"""Which cases did a change to a LangGraph agent break or fix, where, and at what cost?"""
