"""Reads the config file. Its errors never quote a value, which may be a secret."""

import os
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from driftline.config.schema import Config
from driftline.config.wording import complaints


class ConfigError(ValueError):
    pass


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to type: to YAML, the country NO is false and the class 010 is 8."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    try:
        return Config.model_validate(_with_environment(yaml.load(path.read_text("utf-8-sig"), _Loader)))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except (UnicodeDecodeError, yaml.reader.ReaderError):
        raise ConfigError(f"{path}: not UTF-8 text") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{path}{line}: {error.problem}") from None
    except ValidationError as error:
        raise ConfigError(f"{path}: {describe_errors(error)}") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def describe_errors(error: ValidationError) -> str:
    return "\n".join(f"{path}: {why}" if path else why for path, why in complaints(error.errors()))


def _with_environment(value: Any) -> Any:
    """Fills in `${NAME}` after parsing, so that a variable's content is never read as YAML."""
    if isinstance(value, dict):
        return {key: _with_environment(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_environment(item) for item in value]
    return re.sub(r"\$\{(\w+)\}", _variable, value) if isinstance(value, str) else value


def _variable(match: re.Match[str]) -> str:
    if match[1] not in os.environ:
        raise ConfigError(f"the environment variable {match[1]} is not set")
    return os.environ[match[1]]
