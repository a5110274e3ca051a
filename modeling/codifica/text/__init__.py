"""Splitting a text into words, sentences, subwords and windows, without moving an offset."""
