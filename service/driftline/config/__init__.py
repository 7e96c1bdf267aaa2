"""The config file, and the settings of one model or KPI."""

from driftline.config.channels import Channel, Webhook
from driftline.config.loader import ConfigError, describe_errors, load_config
from driftline.config.schema import Config, Role, Token
from driftline.config.values import TaskName, parse_duration
from driftline.config.watched import CheckName, KpiConfig, Limit, ModelConfig, SourceConfig
from driftline_detectors.checks import CHECKS

__all__ = [
    "CHECKS",
    "Channel",
    "CheckName",
    "Config",
    "ConfigError",
    "KpiConfig",
    "Limit",
    "ModelConfig",
    "Role",
    "SourceConfig",
    "TaskName",
    "Token",
    "Webhook",
    "describe_errors",
    "load_config",
    "parse_duration",
]
