"""The types of destination. Each module has one's settings and its requests; retries and order belong to the outbox."""

from driftline.channels import alertmanager, apprise, opsgenie, pagerduty, slack, webhook
from driftline.channels.base import Channel

CHANNELS: dict[str, type[Channel]] = {
    "webhook": webhook.Webhook,
    "alertmanager": alertmanager.Alertmanager,
    "pagerduty": pagerduty.PagerDuty,
    "opsgenie": opsgenie.Opsgenie,
    "slack": slack.Slack,
    "apprise": apprise.Apprise,
}
