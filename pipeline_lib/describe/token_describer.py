"""Describe a picture by a vision transformer's class token and pooled regions."""

import numpy as np

from resight.pipeline_lib.describe.token_recipe import TokenRecipe
from resight.pipeline_lib.describe.token_regions import pool_regions, unit
from resight.pipeline_lib.describe.transformer import Transformer
from resight.pipeline_lib.describe.weights import find_weights, fingerprint_weights
from resight.pipeline_lib.records import Description, Picture, Query


class TokenDescriber:
    def __init__(self, recipe: TokenRecipe, device: str) -> None:
        weights = find_weights(recipe.network, recipe.weights)
        self.recipe = recipe
        self.network = Transformer(recipe.network, weights, device)
        self.fingerprint = fingerprint_weights(weights)

    def describe(self, picture: Picture) -> Description:
        tokens = self.network(picture.pixels, self.recipe.tokens)
        regions, fractions = pool_regions(unit(tokens.patches))
        x1, y1, x2, y2 = picture.frame
        boxes = np.vstack([(0, 0, 1, 1), fractions]) * np.tile((x2 - x1, y2 - y1), 2) + (x1, y1, x1, y1)
        return Description(np.vstack([unit(tokens.whole), regions]), boxes.astype(np.float32))

    def describe_query(self, picture: Picture) -> Query:
        tokens = self.network(picture.pixels, self.recipe.tokens // 4)
        probe = np.stack([unit(tokens.whole), unit(unit(tokens.patches).sum(axis=(0, 1)))])
        return Query(probe[None], np.array([1 / 3, 2 / 3], np.float32))
