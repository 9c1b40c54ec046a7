"""The bank, search by cosine, and reordering by Word Mover's Distance."""

from vcap_lib.retrieval.retriever import order_by_consensus, order_by_truth
from vcap_lib.retrieval.search import Index

__all__ = ["Index", "order_by_consensus", "order_by_truth"]
