"""Tests the manual by following it. docs/development/manual.md has the rules for its pages."""
