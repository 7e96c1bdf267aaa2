"""The config file, and the settings of one model or KPI."""

from driftline.config.schema import Config, ConfigError, Role, Token, load_config
from driftline.config.sources import KpiConfig, ModelConfig, SourceConfig

__all__ = ["Config", "ConfigError", "KpiConfig", "ModelConfig", "Role", "SourceConfig", "Token", "load_config"]
