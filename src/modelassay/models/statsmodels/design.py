"""Building a statsmodels model's design matrix from records, by its formula or by inserting its constant."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from modelassay.core.arrays import Floats
from modelassay.core.errors import InputError, format_values
from modelassay.data.schema import Column, Schema
from modelassay.models.introspection import build_category_column, get_library_name
from modelassay.models.unsupported import FUNCTION_HINT

_DEFAULT_COLUMN_NAME = re.compile(r"x\d+|const")
_SINGLE_COLUMN_FACTOR = re.compile(r"""(C\()?(\w+|Q\(['"].+?['"]\))(?(1)[,)].*)""")
"""Such as `sex`, `C(sex)` or `C(Q('job title'), Sum)`, but not `C(age > 30)`."""


@dataclass(frozen=True)
class ArrayDesign:
    """The design of a model that was given its matrix. The records may have its constant column or lack it.

    Attributes:
        schema: The input columns, without the constant.
        column_count: The number of columns of the matrix.
        constant_index: The index of the constant column, if there is one.
        constant_value: Its value.
    """

    schema: Schema
    column_count: int
    constant_index: int | None
    constant_value: float

    @classmethod
    def from_model(cls, model: Any, column_count: int) -> Self:
        """Return the design of `model`, whose matrix has `column_count` columns."""
        index, schema = model.data.const_idx, Schema(layout="array", default_column=Column("number"))
        has_names = (
            model.data.orig_exog is not None or "xnames" in model.data._cache
        )  # remove_data may have dropped them
        all_names = list(map(str, model.data.xnames)) if has_names else []
        if not all(map(_DEFAULT_COLUMN_NAME.fullmatch, all_names)):
            names = tuple(name for name_index, name in enumerate(all_names) if name_index != index)
            schema = Schema(names, (Column("number"),) * len(names), layout="frame")
        value = 1.0 if index is None or model.exog is None else float(model.exog[0, index])
        return cls(schema, column_count, index, value)

    def build_matrix(self, features: Any) -> Floats:
        """Return the design matrix for a table or an array."""
        matrix = np.asarray(features, dtype=np.float64)
        if self.constant_index is not None and matrix.shape[1] == self.column_count - 1:
            return np.insert(matrix, self.constant_index, self.constant_value, axis=1)
        if matrix.shape[1] != self.column_count:
            raise InputError(
                f"The model takes {self.column_count} columns, but the records have {matrix.shape[1]}. Pass its "
                "training columns, or list them as features in the plan."
            )
        return matrix


@dataclass(frozen=True)
class FormulaDesign:
    """The design of a formula model. Its categories and spline knots are the target's in every reference model.

    Attributes:
        formula: The right-hand side.
        frame: The training table that the model stores.
        column_names: The columns of the matrix.
        design_info: patsy's state for `formula` and `frame`.
    """

    formula: str
    frame: pd.DataFrame
    column_names: tuple[str, ...]
    design_info: Any

    @classmethod
    def from_model(cls, model: Any) -> Self:
        """Return the design of `model`; raise InputError unless patsy parsed its formula from a string."""
        design_info, frame = model.data.model_spec, model.data.frame
        if get_library_name(design_info) != "patsy" or not isinstance(model.formula, str):
            raise InputError(f"The model's formula is not a string that patsy parsed. {FUNCTION_HINT}")
        frame = frame.to_pandas() if get_library_name(frame) == "polars" else pd.DataFrame(frame)
        # `xnames` omits the columns in `drop_cols`, and adds parameters such as a dispersion.
        column_names = tuple(name for name in design_info.column_names if name in model.data.xnames)
        return cls(model.formula.partition("~")[2], frame, column_names, design_info)

    @property
    def schema(self) -> Schema:
        """The columns of `frame` that the formula uses."""
        columns: dict[str, Column] = {}
        for factor, info in self.design_info.factor_infos.items():
            for name in list_variables(factor.code) & set(self.frame.columns):
                if info.type == "categorical" and _SINGLE_COLUMN_FACTOR.fullmatch(factor.code):
                    columns[name] = replace(build_category_column(info.categories), rejects_unseen=True)
                else:
                    columns.setdefault(name, Column("number") if self.frame[name].dtype.kind in "fiu" else Column())
        names = tuple(name for name in self.frame.columns if name in columns)
        return Schema(names, tuple(columns[name] for name in names), layout="frame")

    def build_matrix(self, features: pd.DataFrame) -> Floats:
        """Return the design matrix for a table; raise InputError if the formula gives a missing value."""
        import patsy

        [matrix] = patsy.build_design_matrices([self.design_info], features, return_type="dataframe")
        if len(matrix) < len(features):
            raise InputError(
                f"Some records have a missing or invalid value in {format_values(self.schema.names or ())}. "
                "statsmodels neither trains on such records nor predicts them, so remove them from every split."
            )
        return np.asarray(matrix[list(self.column_names)], dtype=np.float64)

    def __reduce__(self) -> tuple[Any, ...]:
        """patsy's state cannot be pickled, so a worker process rebuilds it."""
        import patsy.builtins

        namespace = {
            name: info.state["eval_env"].namespace[name]
            for factor, info in self.design_info.factor_infos.items()
            for name in list_variables(factor.code) - {*self.frame.columns, *patsy.builtins.__all__}
            if name in info.state["eval_env"].namespace
        }
        frame = self.frame[list(self.schema.names or ())]
        return _rebuild_design, (self.formula, frame, self.column_names, namespace)


@dataclass(frozen=True)
class OffsetTerm:
    """A column that is added to the linear predictor, as it is or as its logarithm."""

    name: str
    is_logarithmic: bool

    def compute_values(self, features: pd.DataFrame) -> Floats:
        """Return the term for each row of `features`."""
        values = features[self.name].to_numpy(np.float64)
        with np.errstate(all="ignore"):
            return np.log(values) if self.is_logarithmic else values


def find_offset_terms(model: Any, design: ArrayDesign | FormulaDesign) -> tuple[OffsetTerm, ...]:
    """Return the model's offset and exposure, which it stores only as values; raise InputError if no column matches."""
    terms = []
    for argument in ("offset", "exposure"):
        values = getattr(model, argument, None)
        # remove_data sets a GLM's values to None.
        if values is None and not getattr(model, f"_has_{argument}", False):
            continue
        if values is None or isinstance(design, ArrayDesign) or not (term := _match_column(model, design, values)):
            raise InputError(
                f"The model was fitted with an {argument} that it does not store as a column of a formula's data, so "
                f"its value for other records is unknown. {FUNCTION_HINT}"
            )
        terms.append(term)
    return tuple(terms)


def list_variables(code: str) -> set[str]:
    """Return the names in a factor's Python expression, including those that are quoted by `Q`."""
    names = set()
    for node in ast.walk(ast.parse(code.strip())):
        match node:
            case ast.Name(id=name) | ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                names.add(name)
    return names


def _match_column(model: Any, design: FormulaDesign, values: Floats) -> OffsetTerm | None:
    frame = design.frame.select_dtypes("number")
    frame = frame.take(np.delete(np.arange(len(frame)), list(getattr(model.data, "missing_row_idx", []))))
    terms = (OffsetTerm(name, is_logarithmic) for name in frame.columns for is_logarithmic in (False, True))
    return next((term for term in terms if np.allclose(term.compute_values(frame), values)), None)


def _rebuild_design(
    formula: str, frame: pd.DataFrame, column_names: tuple[str, ...], namespace: Mapping[str, Any]
) -> FormulaDesign:
    import patsy

    design_info = patsy.incr_dbuilder(formula, lambda: iter([frame]), patsy.EvalEnvironment([namespace]))
    return FormulaDesign(formula, frame, column_names, design_info)
