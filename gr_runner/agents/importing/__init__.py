"""Loads saved agents, ours and other people's, without running any code from their files.

`references` and `layouts` find a model's files, `archive` opens its zip, and `loading` builds the agent.
"""
