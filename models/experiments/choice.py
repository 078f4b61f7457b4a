"""Twelve choice sets of three products each, out of 13 million, for uncertain preferences."""

import numpy as np

import budgetdoe as bd

products = bd.Sets(3, price=[1, 2, 3, 4], brand=list("abcd"), size=list("sml"), flavour=list("xyz"), pack=[1, 2, 6])
guess = {"price": -0.4, "pack": 0.1} | {f"brand[T.{level}]": 0.3 for level in "bcd"}
guess |= {"size[T.m]": -0.2, "size[T.s]": -0.6, "flavour[T.y]": 0.5, "flavour[T.z]": -0.5}
random = np.random.default_rng(0)
draws = {term: random.normal(value, abs(value) / 2, 10) for term, value in guess.items()}

choice = bd.Choice("price + pack + brand + size + flavour", draws)
design = bd.solve(bd.Problem(products, choice, criterion="D", constraints=[bd.RunCount(12)]), effort=0.3)
print(design)
print(f"D-error: {np.exp(-design.value / len(guess)):.3f}")
