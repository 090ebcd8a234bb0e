"""The recipes that pool regions from one pass of a vision transformer: `quick`, `default` and `detailed`."""

from typing import Literal

from pydantic import Field

from resight.pipeline_lib.describe.recipe import Describer, Recipe

DINOV2_SMALL = "timm/vit_small_patch14_dinov2.lvd142m"


class TokenRecipe(Recipe):
    method: Literal["tokens"] = "tokens"
    network: str = DINOV2_SMALL  # the hub repository of a timm vision transformer
    weights: str | None = None  # a file to load instead of the hub's
    tokens: int = Field(576, ge=16, le=4096)  # patches in one pass

    @property
    def heads(self) -> int:
        return 1

    @property
    def pixels(self) -> int:
        return self.tokens * 24 * 24

    def load(self, device: str) -> Describer:
        from resight.pipeline_lib.describe.token_describer import TokenDescriber

        return TokenDescriber(self, device)


RECIPES: dict[str, Recipe] = {
    recipe.name: recipe for recipe in (TokenRecipe(name="quick"), TokenRecipe(name="default"))
}
