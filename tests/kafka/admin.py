"""Administration of a test's own topics and ACLs, through a `Broker` with every permission."""

import asyncio
from contextlib import suppress

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.protocol.admin import CreateAclsRequest, DescribeAclsRequest

from spreadwatch.core.errors import SpreadwatchError
from tests.services import wait_until

# Enumeration values in Kafka's wire protocol.
_RESOURCE_TYPES = {"topic": 2, "group": 3}
_OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "Describe": 8, "DescribeConfigs": 10}
_LITERAL, _PREFIXED, _ALLOW = 3, 4, 3


def call_admin(broker, operation):
    """Return the result of the coroutine `operation(admin_client)`."""

    async def run_operation():
        async with broker.open_client(AIOKafkaAdminClient) as client:
            return await operation(client)

    return asyncio.run(run_operation())


def list_topics(broker):
    return call_admin(broker, lambda client: client.list_topics())


def create_topic(broker, topic, partition_count=1, **settings):
    """Create `topic`, and wait until it is listed. Underscores in `settings` keys become dots."""
    configs = {name.replace("_", "."): str(value) for name, value in settings.items()}
    request = NewTopic(topic, partition_count, 1, topic_configs=configs)
    call_admin(broker, lambda client: client.create_topics([request]))
    wait_until(lambda: topic in list_topics(broker), description=f"{topic} to be created")


def delete_topic(broker, topic):
    """Delete `topic`, and wait until it is no longer listed."""
    call_admin(broker, lambda client: client.delete_topics([topic]))
    wait_until(lambda: topic not in list_topics(broker), description=f"{topic} to be deleted")


def describe_partitions(broker, topic):
    """Return each partition's `leader`, `replicas` and `isr`, or {} if Kafka is unavailable."""
    with suppress(SpreadwatchError):
        (description,) = call_admin(broker, lambda client: client.describe_topics([topic]))
        return {partition["partition"]: partition for partition in description["partitions"]}
    return {}


def grant_permission(broker, user, operation, resource_type, name):
    """Allow `user` to perform `operation` on a topic or group, and wait until the ACL applies.

    A `name` that ends in * is a prefix.
    """
    pattern = _PREFIXED if name.endswith("*") else _LITERAL
    resource = _RESOURCE_TYPES[resource_type], name.removesuffix("*"), pattern
    acl = *resource, f"User:{user}", "*", _OPERATIONS[operation], _ALLOW

    def send_request(request):
        return call_admin(broker, lambda client: client._send_request(request))

    send_request(CreateAclsRequest(*acl))
    wait_until(
        lambda: send_request(DescribeAclsRequest(*acl)).resources, description="the ACL to apply"
    )
