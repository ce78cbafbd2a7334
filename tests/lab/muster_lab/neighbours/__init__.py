"""Runs programs that Muster works with, which you have built yourself, beside an isolated cluster."""
