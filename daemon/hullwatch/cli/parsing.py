"""Click commands from annotated functions. Typer does the same, but takes 0.1 s of every command's start."""

import inspect
from collections.abc import Callable
from enum import Enum, EnumType
from math import isnan
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import click

Function = TypeVar("Function", bound=Callable[..., None])


class Argument:
    """Annotates a positional parameter. The settings are click's."""

    def __init__(self, **settings: Any) -> None:
        self.settings = settings


class Option:
    """Annotates an option, which has its parameter's name unless given another. `min` and `max` bound a number."""

    def __init__(self, flag: str = "", *, min: int | None = None, max: int | None = None, **settings: Any) -> None:
        self.flag, self.min, self.max, self.settings = flag, min, max, settings


class WholeNumber(click.IntRange):
    name = "integer"


class Number(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isnan(number := super().convert(value, param, ctx)):  # It is beyond no bound.
            self.fail(f"{value!r} is not a valid number.", param, ctx)
        return number


class Commands(click.Group):
    def register(self, function: Function) -> Function:
        """Add a command that has the function's name, docstring and parameters."""
        name, parameters = function.__name__.rstrip("_"), inspect.signature(function).parameters.values()
        params = list(map(_click_parameter, parameters))
        self.add_command(click.Command(name, callback=function, params=params, help=function.__doc__))
        return function

    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of registration."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)


def _click_parameter(parameter: inspect.Parameter) -> click.Parameter:
    kind, declared = get_args(parameter.annotation)
    default = parameter.default.value if isinstance(parameter.default, Enum) else parameter.default
    kind = get_args(kind)[0] if get_origin(kind) in (Union, UnionType) else kind
    settings = declared.settings | ({"required": True} if default is parameter.empty else {"default": default})
    if is_list := get_origin(kind) is list:
        kind, settings["callback"] = get_args(kind)[0], lambda context, parameter, values: list(values or ()) or None
    if isinstance(declared, Argument):
        return click.Argument([parameter.name], type=_click_type(kind), nargs=-1 if is_list else 1, **settings)
    if declared.min is not None:
        kind = (WholeNumber if kind is int else Number)(declared.min, declared.max)
    return click.Option(
        [declared.flag or f"--{parameter.name.replace('_', '-')}", parameter.name],
        type=_click_type(kind),
        is_flag=kind is bool,
        multiple=is_list,
        show_default=default != "",
        show_envvar=True,
        **settings,
    )


def _click_type(kind: Any) -> Any:
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind))
    if isinstance(kind, EnumType):
        return click.Choice(kind, case_sensitive=False)
    return click.Path(path_type=Path) if kind is Path else kind
