"""The config file, and the settings of one model or KPI."""

from driftline.config.loading import ConfigError, describe_errors, load_config
from driftline.config.schema import CHECKS, Config, KpiConfig, Limit, ModelConfig, Role, SourceConfig, Token, Webhook
from driftline.config.values import parse_duration

__all__ = [
    "CHECKS",
    "Config",
    "ConfigError",
    "KpiConfig",
    "Limit",
    "ModelConfig",
    "Role",
    "SourceConfig",
    "Token",
    "Webhook",
    "describe_errors",
    "load_config",
    "parse_duration",
]
