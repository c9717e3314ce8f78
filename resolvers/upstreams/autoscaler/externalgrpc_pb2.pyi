import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Empty(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GroupRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class GroupsReply(_message.Message):
    __slots__ = ("groups",)
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    groups: _containers.RepeatedCompositeFieldContainer[Group]
    def __init__(self, groups: _Optional[_Iterable[_Union[Group, _Mapping]]] = ...) -> None: ...

class GroupForNodeRequest(_message.Message):
    __slots__ = ("node",)
    NODE_FIELD_NUMBER: _ClassVar[int]
    node: NodeReference
    def __init__(self, node: _Optional[_Union[NodeReference, _Mapping]] = ...) -> None: ...

class GroupForNodeReply(_message.Message):
    __slots__ = ("group",)
    GROUP_FIELD_NUMBER: _ClassVar[int]
    group: Group
    def __init__(self, group: _Optional[_Union[Group, _Mapping]] = ...) -> None: ...

class GpuLabelReply(_message.Message):
    __slots__ = ("label",)
    LABEL_FIELD_NUMBER: _ClassVar[int]
    label: str
    def __init__(self, label: _Optional[str] = ...) -> None: ...

class GpuTypesReply(_message.Message):
    __slots__ = ("gpu_types",)
    class GpuTypesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Empty
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Empty, _Mapping]] = ...) -> None: ...
    GPU_TYPES_FIELD_NUMBER: _ClassVar[int]
    gpu_types: _containers.MessageMap[str, Empty]
    def __init__(self, gpu_types: _Optional[_Mapping[str, Empty]] = ...) -> None: ...

class TargetSizeReply(_message.Message):
    __slots__ = ("target_size",)
    TARGET_SIZE_FIELD_NUMBER: _ClassVar[int]
    target_size: int
    def __init__(self, target_size: _Optional[int] = ...) -> None: ...

class InstancesReply(_message.Message):
    __slots__ = ("instances",)
    INSTANCES_FIELD_NUMBER: _ClassVar[int]
    instances: _containers.RepeatedCompositeFieldContainer[Instance]
    def __init__(self, instances: _Optional[_Iterable[_Union[Instance, _Mapping]]] = ...) -> None: ...

class ResizeRequest(_message.Message):
    __slots__ = ("delta", "id")
    DELTA_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    delta: int
    id: str
    def __init__(self, delta: _Optional[int] = ..., id: _Optional[str] = ...) -> None: ...

class DeleteNodesRequest(_message.Message):
    __slots__ = ("nodes", "id")
    NODES_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedCompositeFieldContainer[NodeReference]
    id: str
    def __init__(self, nodes: _Optional[_Iterable[_Union[NodeReference, _Mapping]]] = ..., id: _Optional[str] = ...) -> None: ...

class TemplateReply(_message.Message):
    __slots__ = ("node_info", "node_bytes")
    NODE_INFO_FIELD_NUMBER: _ClassVar[int]
    NODE_BYTES_FIELD_NUMBER: _ClassVar[int]
    node_info: Node
    node_bytes: bytes
    def __init__(self, node_info: _Optional[_Union[Node, _Mapping]] = ..., node_bytes: _Optional[bytes] = ...) -> None: ...

class OptionsRequest(_message.Message):
    __slots__ = ("id", "defaults")
    ID_FIELD_NUMBER: _ClassVar[int]
    DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    id: str
    defaults: Options
    def __init__(self, id: _Optional[str] = ..., defaults: _Optional[_Union[Options, _Mapping]] = ...) -> None: ...

class OptionsReply(_message.Message):
    __slots__ = ("options",)
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    options: Options
    def __init__(self, options: _Optional[_Union[Options, _Mapping]] = ...) -> None: ...

class NodePriceRequest(_message.Message):
    __slots__ = ("node", "start_time", "end_time", "start_timestamp", "end_timestamp")
    NODE_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    END_TIME_FIELD_NUMBER: _ClassVar[int]
    START_TIMESTAMP_FIELD_NUMBER: _ClassVar[int]
    END_TIMESTAMP_FIELD_NUMBER: _ClassVar[int]
    node: NodeReference
    start_time: Time
    end_time: Time
    start_timestamp: Time
    end_timestamp: Time
    def __init__(self, node: _Optional[_Union[NodeReference, _Mapping]] = ..., start_time: _Optional[_Union[Time, _Mapping]] = ..., end_time: _Optional[_Union[Time, _Mapping]] = ..., start_timestamp: _Optional[_Union[Time, _Mapping]] = ..., end_timestamp: _Optional[_Union[Time, _Mapping]] = ...) -> None: ...

class PodPriceRequest(_message.Message):
    __slots__ = ("pod", "start_time", "end_time", "pod_bytes", "start_timestamp", "end_timestamp")
    POD_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    END_TIME_FIELD_NUMBER: _ClassVar[int]
    POD_BYTES_FIELD_NUMBER: _ClassVar[int]
    START_TIMESTAMP_FIELD_NUMBER: _ClassVar[int]
    END_TIMESTAMP_FIELD_NUMBER: _ClassVar[int]
    pod: Pod
    start_time: Time
    end_time: Time
    pod_bytes: bytes
    start_timestamp: Time
    end_timestamp: Time
    def __init__(self, pod: _Optional[_Union[Pod, _Mapping]] = ..., start_time: _Optional[_Union[Time, _Mapping]] = ..., end_time: _Optional[_Union[Time, _Mapping]] = ..., pod_bytes: _Optional[bytes] = ..., start_timestamp: _Optional[_Union[Time, _Mapping]] = ..., end_timestamp: _Optional[_Union[Time, _Mapping]] = ...) -> None: ...

class PriceReply(_message.Message):
    __slots__ = ("price",)
    PRICE_FIELD_NUMBER: _ClassVar[int]
    price: float
    def __init__(self, price: _Optional[float] = ...) -> None: ...

class Group(_message.Message):
    __slots__ = ("id", "min_size", "max_size", "debug")
    ID_FIELD_NUMBER: _ClassVar[int]
    MIN_SIZE_FIELD_NUMBER: _ClassVar[int]
    MAX_SIZE_FIELD_NUMBER: _ClassVar[int]
    DEBUG_FIELD_NUMBER: _ClassVar[int]
    id: str
    min_size: int
    max_size: int
    debug: str
    def __init__(self, id: _Optional[str] = ..., min_size: _Optional[int] = ..., max_size: _Optional[int] = ..., debug: _Optional[str] = ...) -> None: ...

class NodeReference(_message.Message):
    __slots__ = ("provider_id", "name", "labels", "annotations")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class AnnotationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    PROVIDER_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    provider_id: str
    name: str
    labels: _containers.ScalarMap[str, str]
    annotations: _containers.ScalarMap[str, str]
    def __init__(self, provider_id: _Optional[str] = ..., name: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., annotations: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Instance(_message.Message):
    __slots__ = ("id", "status")
    ID_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    id: str
    status: InstanceStatus
    def __init__(self, id: _Optional[str] = ..., status: _Optional[_Union[InstanceStatus, _Mapping]] = ...) -> None: ...

class InstanceStatus(_message.Message):
    __slots__ = ("state", "error")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        UNSPECIFIED: _ClassVar[InstanceStatus.State]
        RUNNING: _ClassVar[InstanceStatus.State]
        CREATING: _ClassVar[InstanceStatus.State]
        DELETING: _ClassVar[InstanceStatus.State]
    UNSPECIFIED: InstanceStatus.State
    RUNNING: InstanceStatus.State
    CREATING: InstanceStatus.State
    DELETING: InstanceStatus.State
    STATE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    state: InstanceStatus.State
    error: InstanceError
    def __init__(self, state: _Optional[_Union[InstanceStatus.State, str]] = ..., error: _Optional[_Union[InstanceError, _Mapping]] = ...) -> None: ...

class InstanceError(_message.Message):
    __slots__ = ("code", "message", "error_class")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    ERROR_CLASS_FIELD_NUMBER: _ClassVar[int]
    code: str
    message: str
    error_class: int
    def __init__(self, code: _Optional[str] = ..., message: _Optional[str] = ..., error_class: _Optional[int] = ...) -> None: ...

class Options(_message.Message):
    __slots__ = ("utilization_threshold", "gpu_utilization_threshold", "unneeded_time", "unready_time", "provision_time", "zero_or_max_scaling", "ignore_daemon_sets_utilization", "unneeded_duration", "unready_duration", "provision_duration")
    UTILIZATION_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    GPU_UTILIZATION_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    UNNEEDED_TIME_FIELD_NUMBER: _ClassVar[int]
    UNREADY_TIME_FIELD_NUMBER: _ClassVar[int]
    PROVISION_TIME_FIELD_NUMBER: _ClassVar[int]
    ZERO_OR_MAX_SCALING_FIELD_NUMBER: _ClassVar[int]
    IGNORE_DAEMON_SETS_UTILIZATION_FIELD_NUMBER: _ClassVar[int]
    UNNEEDED_DURATION_FIELD_NUMBER: _ClassVar[int]
    UNREADY_DURATION_FIELD_NUMBER: _ClassVar[int]
    PROVISION_DURATION_FIELD_NUMBER: _ClassVar[int]
    utilization_threshold: float
    gpu_utilization_threshold: float
    unneeded_time: Nanoseconds
    unready_time: Nanoseconds
    provision_time: Nanoseconds
    zero_or_max_scaling: bool
    ignore_daemon_sets_utilization: bool
    unneeded_duration: _duration_pb2.Duration
    unready_duration: _duration_pb2.Duration
    provision_duration: _duration_pb2.Duration
    def __init__(self, utilization_threshold: _Optional[float] = ..., gpu_utilization_threshold: _Optional[float] = ..., unneeded_time: _Optional[_Union[Nanoseconds, _Mapping]] = ..., unready_time: _Optional[_Union[Nanoseconds, _Mapping]] = ..., provision_time: _Optional[_Union[Nanoseconds, _Mapping]] = ..., zero_or_max_scaling: _Optional[bool] = ..., ignore_daemon_sets_utilization: _Optional[bool] = ..., unneeded_duration: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., unready_duration: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., provision_duration: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class Time(_message.Message):
    __slots__ = ("seconds", "nanos")
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    NANOS_FIELD_NUMBER: _ClassVar[int]
    seconds: int
    nanos: int
    def __init__(self, seconds: _Optional[int] = ..., nanos: _Optional[int] = ...) -> None: ...

class Nanoseconds(_message.Message):
    __slots__ = ("count",)
    COUNT_FIELD_NUMBER: _ClassVar[int]
    count: int
    def __init__(self, count: _Optional[int] = ...) -> None: ...

class Quantity(_message.Message):
    __slots__ = ("text",)
    TEXT_FIELD_NUMBER: _ClassVar[int]
    text: str
    def __init__(self, text: _Optional[str] = ...) -> None: ...

class ObjectMeta(_message.Message):
    __slots__ = ("name", "namespace", "labels", "annotations")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class AnnotationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    name: str
    namespace: str
    labels: _containers.ScalarMap[str, str]
    annotations: _containers.ScalarMap[str, str]
    def __init__(self, name: _Optional[str] = ..., namespace: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., annotations: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Node(_message.Message):
    __slots__ = ("metadata", "spec", "status")
    METADATA_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    metadata: ObjectMeta
    spec: NodeSpec
    status: NodeStatus
    def __init__(self, metadata: _Optional[_Union[ObjectMeta, _Mapping]] = ..., spec: _Optional[_Union[NodeSpec, _Mapping]] = ..., status: _Optional[_Union[NodeStatus, _Mapping]] = ...) -> None: ...

class NodeSpec(_message.Message):
    __slots__ = ("provider_id", "taints")
    PROVIDER_ID_FIELD_NUMBER: _ClassVar[int]
    TAINTS_FIELD_NUMBER: _ClassVar[int]
    provider_id: str
    taints: _containers.RepeatedCompositeFieldContainer[Taint]
    def __init__(self, provider_id: _Optional[str] = ..., taints: _Optional[_Iterable[_Union[Taint, _Mapping]]] = ...) -> None: ...

class NodeStatus(_message.Message):
    __slots__ = ("capacity", "allocatable")
    class CapacityEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Quantity
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Quantity, _Mapping]] = ...) -> None: ...
    class AllocatableEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Quantity
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Quantity, _Mapping]] = ...) -> None: ...
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    ALLOCATABLE_FIELD_NUMBER: _ClassVar[int]
    capacity: _containers.MessageMap[str, Quantity]
    allocatable: _containers.MessageMap[str, Quantity]
    def __init__(self, capacity: _Optional[_Mapping[str, Quantity]] = ..., allocatable: _Optional[_Mapping[str, Quantity]] = ...) -> None: ...

class Taint(_message.Message):
    __slots__ = ("key", "value", "effect")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    EFFECT_FIELD_NUMBER: _ClassVar[int]
    key: str
    value: str
    effect: str
    def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ..., effect: _Optional[str] = ...) -> None: ...

class Pod(_message.Message):
    __slots__ = ("metadata", "spec")
    METADATA_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    metadata: ObjectMeta
    spec: PodSpec
    def __init__(self, metadata: _Optional[_Union[ObjectMeta, _Mapping]] = ..., spec: _Optional[_Union[PodSpec, _Mapping]] = ...) -> None: ...

class PodSpec(_message.Message):
    __slots__ = ("containers",)
    CONTAINERS_FIELD_NUMBER: _ClassVar[int]
    containers: _containers.RepeatedCompositeFieldContainer[Container]
    def __init__(self, containers: _Optional[_Iterable[_Union[Container, _Mapping]]] = ...) -> None: ...

class Container(_message.Message):
    __slots__ = ("name", "resources")
    NAME_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    name: str
    resources: ResourceRequirements
    def __init__(self, name: _Optional[str] = ..., resources: _Optional[_Union[ResourceRequirements, _Mapping]] = ...) -> None: ...

class ResourceRequirements(_message.Message):
    __slots__ = ("limits", "requests")
    class LimitsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Quantity
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Quantity, _Mapping]] = ...) -> None: ...
    class RequestsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Quantity
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Quantity, _Mapping]] = ...) -> None: ...
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    limits: _containers.MessageMap[str, Quantity]
    requests: _containers.MessageMap[str, Quantity]
    def __init__(self, limits: _Optional[_Mapping[str, Quantity]] = ..., requests: _Optional[_Mapping[str, Quantity]] = ...) -> None: ...
