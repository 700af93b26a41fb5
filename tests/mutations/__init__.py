# SPDX-License-Identifier: Apache-2.0
"""Breaks one safety rule at a time in a copy of the tree, to see that a test notices."""
