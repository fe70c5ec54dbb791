"""NI's gRPC service, answered by an emulated card.

The messages are looked up by their names on the wire, among those that the installed `nidaqmx`
has registered with protobuf. Where that package keeps them changes from release to release.
"""

import itertools
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import grpc
import numpy as np
from google.protobuf import descriptor_pool
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.wrappers_pb2 import BytesValue
from nidaqmx.constants import (
    AcquisitionType,
    ChannelType,
    FillMode,
    RegenerationMode,
    TaskMode,
    UsageTypeAI,
    WriteRelativeTo,
)
from nidaqmx.error_codes import DAQmxErrors as Code
from nidaqmx.error_codes import DAQmxWarnings
from numpy.polynomial.polynomial import polyval

from innocap.errors import InnocapError
from innocap_sim.ni_daqmx.cards import CardModel
from innocap_sim.ni_daqmx.device import Device, Dropped
from innocap_sim.ni_daqmx.task import (
    DEVICE,
    Refusal,
    Task,
    TaskChannel,
    TaskTiming,
    check_device,
    local_terminal,
    locate,
)

Reply = dict[str, Any] | None

_DEFAULT_READ_COUNT = 0x31E8  # Asked by Task.read, but without a name in the protocol.
_TERMINAL_BITS = {"RSE": 1, "NRSE": 2, "DIFF": 4, "PSEUDO_DIFF": 8}
# Properties go by the names that NI's protocol gives them.
_OF_SYSTEM = {
    "DEV_NAMES": DEVICE,
    "NIDAQ_MAJOR_VERSION": 24,
    "NIDAQ_MINOR_VERSION": 5,
    "NIDAQ_UPDATE_VERSION": 0,
}


class Service(grpc.GenericRpcHandler):
    """Each call is a method of the same name, from its request to the fields of its response."""

    def __init__(self, model: str, device: Device) -> None:
        self._model = model
        self._device = device
        self._unnamed = itertools.count()
        self.failure: InnocapError | None = None
        """Why the circuit could not be simulated, which no NI error code can say."""

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        _, service, name = handler_call_details.method.split("/")
        method = descriptor_pool.Default().FindServiceByName(service).methods_by_name.get(name)
        is_query = name.startswith("Get") and "Attribute" in name
        answer = self._query if is_query else getattr(self, name, None)
        if not answer or not method:
            return None
        return grpc.unary_unary_rpc_method_handler(
            lambda request, context: self._call(name, answer, request, context) or {},
            GetMessageClass(method.input_type).FromString,
            partial(_serialised, GetMessageClass(method.output_type)),
        )

    def _call(
        self, name: str, answer: Callable[[Any], Reply], request: Any, context: grpc.ServicerContext
    ) -> Reply:
        try:
            with self._device.lock:
                return answer(request)
        except Refusal as refusal:
            metadata = [("ni-error", str(refusal.code.value))]
            if name.startswith("Read"):
                metadata.append(("ni-samps-per-chan-read", "0"))
            if name.startswith("Write"):
                metadata.append(("ni-samps-per-chan-written", "0"))
            context.set_trailing_metadata(tuple(metadata))
            context.abort(grpc.StatusCode.UNKNOWN, str(refusal))
        except NotImplementedError as missing:
            context.abort(grpc.StatusCode.UNIMPLEMENTED, str(missing))
        except InnocapError as error:
            self.failure = error
            context.abort(grpc.StatusCode.INTERNAL, str(error))
        except Dropped:
            context.abort(grpc.StatusCode.UNAVAILABLE, "Connection reset by peer")

    def _task(self, request: Any) -> Task:
        if request.task.name not in self._device.tasks:
            raise Refusal(Code.INVALID_TASK)
        return self._device.tasks[request.task.name]

    def CreateTask(self, request: Any) -> Reply:
        name = request.session_name or f"_unnamedTask<{next(self._unnamed)}>"
        is_new = name not in self._device.tasks
        self._device.tasks.setdefault(name, Task(name, self._device.card))
        return {"task": {"name": name}, "new_session_initialized": is_new}

    def ClearTask(self, request: Any) -> None:
        self.StopTask(request)
        del self._device.tasks[request.task.name]

    def TaskControl(self, request: Any) -> None:
        self._device.control(self._task(request), TaskMode(request.action_raw))

    def StartTask(self, request: Any) -> None:
        self._device.control(self._task(request), TaskMode.TASK_START)

    def StopTask(self, request: Any) -> None:
        self._device.control(self._task(request), TaskMode.TASK_STOP)

    def WaitUntilTaskDone(self, request: Any) -> None:
        if not self._device.wait_until_done(self._task(request), request.time_to_wait):
            raise Refusal(Code.WAIT_UNTIL_DONE_DOES_NOT_INDICATE_DONE)

    def IsTaskDone(self, request: Any) -> Reply:
        return {"is_task_done": self._device.wait_until_done(self._task(request), 0)}

    def GetErrorString(self, request: Any) -> Reply:
        kind = Code if request.error_code < 0 else DAQmxWarnings
        return {"error_string": kind(request.error_code).name.replace("_", " ").capitalize()}

    def CreateAIVoltageChan(self, request: Any) -> None:
        names, wiring = request.physical_channel, request.terminal_config_raw
        self._task(request).add("ai", names, request.min_val, request.max_val, wiring)

    def CreateAOVoltageChan(self, request: Any) -> None:
        self._task(request).add("ao", request.physical_channel, request.min_val, request.max_val)

    def CfgSampClkTiming(self, request: Any) -> None:
        task = self._task(request)
        task.edit()
        finite = request.sample_mode_raw == AcquisitionType.FINITE.value
        source = local_terminal(request.source)
        task.timing = TaskTiming(request.rate, source, request.samps_per_chan, finite)

    def CfgDigEdgeStartTrig(self, request: Any) -> None:
        task = self._task(request)
        task.edit()
        task.trigger = local_terminal(request.trigger_source)

    def SetBufferAttributeUInt32(self, request: Any) -> None:
        task = self._task(request)
        task.edit()
        task.buffer_size, task.buffer = request.value, None

    def SetWriteAttributeInt32(self, request: Any) -> None:
        task, value = self._task(request), request.value_raw
        if _property(request) == "REGEN_MODE":
            task.edit()
            task.regenerates = value == RegenerationMode.ALLOW_REGENERATION.value
        elif _property(request) == "RELATIVE_TO":
            task.writes_from_first = value == WriteRelativeTo.FIRST_SAMPLE.value
        else:
            raise NotImplementedError("this write property is not emulated")

    def WriteAnalogF64(self, request: Any) -> Reply:
        task, count = self._task(request), request.num_samps_per_chan
        if task.kind != "ao":
            raise Refusal(Code.WRITE_NO_OUTPUT_CHANS_IN_TASK)
        if len(request.write_array) != count * len(task.channels):
            raise Refusal(Code.WRITE_NUM_CHANS_MISMATCH)
        shape, order = (len(task.channels), count), _order(request.data_layout_raw)
        volts = np.reshape(request.write_array, shape, order=order)
        self._device.write(task, volts, request.auto_start)
        return {"samps_per_chan_written": count}

    def ReadBinaryI16(self, request: Any) -> Reply:
        if self._device.card.bits > 16:
            raise Refusal(Code.READ_DATA_TYPE_TOO_SMALL)
        return self._read(request, scaled=False)

    def ReadAnalogF64(self, request: Any) -> Reply:
        return self._read(request, scaled=True)

    def _read(self, request: Any, *, scaled: bool) -> Reply:
        task, count = self._task(request), request.num_samps_per_chan
        if task.kind != "ai":
            raise Refusal(Code.READ_NO_INPUT_CHANS_IN_TASK)
        if count < 0:
            count = self._device.available(task)
        if request.array_size_in_samps < count * len(task.channels):
            raise Refusal(Code.READ_BUFFER_TOO_SMALL)
        values: Any = self._device.read(task, count, request.timeout)
        if scaled:
            cubics = np.array([task.card.scaling(c.number, c.full_scale) for c in task.channels])
            values = polyval(values, cubics.T[:, :, None], tensor=False)
        status = 0
        if values.shape[1] < count:
            status = Code.SAMPLES_NOT_YET_AVAILABLE.value
        elif task.timing and task.rate > task.card.fastest_scan(len(task.channels)) * (1 + 1e-9):
            status = DAQmxWarnings.RATE_VIOLATES_SETTLING_TIME.value
        flat = values.ravel(_order(request.fill_mode_raw))
        return {"status": status, "read_array": flat, "samps_per_chan_read": values.shape[1]}

    def _query(self, request: Any) -> Reply:
        """Any of the Get...Attribute... calls."""
        fields, name = request.DESCRIPTOR.fields_by_name, _property(request)
        if request.attribute_raw == _DEFAULT_READ_COUNT or name == "AVAIL_SAMP_PER_CHAN":
            return {"value": self._device.available(self._task(request))}
        answers: Mapping[str, Any] = _OF_SYSTEM
        missing = Code.ATTR_NOT_SUPPORTED
        if "device_name" in fields:
            check_device(request.device_name)
            answers = _of_device(self._model, self._device.card)
        elif "physical_channel" in fields:
            number, _ = locate(self._device.card, "ai", request.physical_channel)
            answers = _of_input(self._device.card, number)
        elif "task" in fields:
            task, missing = self._task(request), Code.ATTRIBUTE_NOT_SUPPORTED_IN_TASK_CONTEXT
            if request.DESCRIPTOR.name.startswith(("GetTiming", "GetTrig")):
                task.verify()
            if "channel" in fields:
                answers = _of_channel(task, task.channel(request.channel))
            elif name in _OF_TASK:
                answers = {name: _OF_TASK[name](task)}
        if name not in answers:
            raise Refusal(missing, f"Property: {name}")
        is_enum = request.DESCRIPTOR.name.endswith("AttributeInt32Request")
        return {"value_raw" if is_enum else "value": answers[name]}


def _serialised(response: Any, fields: dict[str, Any]) -> bytes:
    """Samples are packed here, since protobuf would take them one by one, 20 times as slowly."""
    values = fields.pop("read_array", np.zeros(0))
    head: bytes = response(**fields).SerializeToString()
    if not values.size:
        return head
    payload = values.astype("<f8") if values.dtype.kind == "f" else _varints().take(values)
    # A packed field is laid out as bytes are, but for the number in its first byte.
    key = bytes([response.DESCRIPTOR.fields_by_name["read_array"].number << 3 | 2])
    return head + key + BytesValue(value=payload.tobytes()).SerializeToString()[1:]


@cache
def _varints() -> Any:
    """Each 16-bit code as an int32 of five bytes, seven bits in each. Negative codes come last."""
    codes = np.arange(2**16).astype(np.int16).astype(np.uint32)
    sevens = codes[:, None] >> np.arange(0, 35, 7) & 0x7F | [0x80, 0x80, 0x80, 0x80, 0]
    return sevens.astype(np.uint8).view("V5").ravel()


def _property(request: Any) -> str:
    """The name of the property that a request gets or sets; empty if it has none."""
    choices = request.DESCRIPTOR.fields_by_name["attribute"].enum_type.values_by_number
    known = choices.get(request.attribute_raw)
    return known.name.partition("_ATTRIBUTE_")[2] if known else ""


def _order(fill_mode: int) -> Any:
    return "C" if fill_mode == FillMode.GROUP_BY_CHANNEL.value else "F"


def _of_device(model: str, card: CardModel) -> dict[str, Any]:
    return {
        "PRODUCT_TYPE": model,
        "PRODUCT_CATEGORY": card.category.value,
        "SERIAL_NUM": 0x1A2B3C4,
        "IS_SIMULATED": False,
        "AI_PHYSICAL_CHANS": ", ".join(f"{DEVICE}/ai{n}" for n in range(card.inputs)),
        "AO_PHYSICAL_CHANS": ", ".join(f"{DEVICE}/ao{n}" for n in range(card.outputs)),
        "AI_SIMULTANEOUS_SAMPLING_SUPPORTED": not card.scan_rate,
        "AI_MAX_SINGLE_CHAN_RATE": card.input_rate,
        "AI_MAX_MULTI_CHAN_RATE": card.scan_rate or card.input_rate,
        "AO_SAMP_CLK_SUPPORTED": True,
        "AO_MAX_RATE": card.output_rate,
        "AI_VOLTAGE_RNGS": [end for size in card.input_ranges for end in (-size, size)],
        "AO_VOLTAGE_RNGS": [end for size in card.output_ranges for end in (-size, size)],
    }


def _of_input(card: CardModel, number: int) -> dict[str, Any]:
    bits = sum(_TERMINAL_BITS[wiring.name] for wiring in card.terminals(number))
    return {"PHYSICAL_CHAN_AI_TERM_CFGS": bits}


def _of_channel(task: Task, channel: TaskChannel) -> dict[str, Any]:
    shared = {"PHYSICAL_CHAN_NAME": channel.name}
    if task.kind == "ao":
        return shared | {
            "CHAN_TYPE": ChannelType.ANALOG_OUTPUT.value,
            "AO_MAX": channel.full_scale,
            "AO_MIN": -channel.full_scale,
        }
    return shared | {
        "CHAN_TYPE": ChannelType.ANALOG_INPUT.value,
        "AI_MEAS_TYPE": UsageTypeAI.VOLTAGE.value,
        "AI_MAX": channel.full_scale,
        "AI_MIN": -channel.full_scale,
        "AI_RESOLUTION": task.card.bits,
        "AI_TERM_CFG": (channel.terminals or task.card.terminals(0)[0]).value,
        "AI_DEV_SCALING_COEFF": task.card.scaling(channel.number, channel.full_scale).tolist(),
    }


def _names(task: Task) -> str:
    return ", ".join(channel.name for channel in task.channels)


def _sample_mode(task: Task) -> Any:
    endless = task.timing and not task.timing.finite
    return (AcquisitionType.CONTINUOUS if endless else AcquisitionType.FINITE).value


# Asked one at a time, since some are refused in some states.
_OF_TASK: dict[str, Callable[[Task], Any]] = {
    "NAME": lambda task: task.name,
    "CHANNELS": _names,
    "CHANNELS_TO_READ": _names,
    "NUM_CHANS": lambda task: len(task.channels),
    "READ_ALL_AVAIL_SAMP": lambda task: False,
    "SAMP_QUANT_SAMP_MODE": _sample_mode,
    "SAMP_QUANT_SAMP_PER_CHAN": lambda task: task.clock.samples,
    "SAMP_CLK_RATE": lambda task: task.rate,
    "SAMP_CLK_TIMEBASE_RATE": lambda task: task.card.timebase,
    "SAMP_CLK_TERM": lambda task: task.terminal("SampleClock"),
    "START_TRIG_TERM": lambda task: task.terminal("StartTrigger"),
    "AI_CONV_RATE": lambda task: task.convert_rate,
}
