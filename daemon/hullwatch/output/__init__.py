"""Elastic Common Schema documents."""
