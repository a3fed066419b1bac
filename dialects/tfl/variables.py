"""The ops of variables, which keep a tensor from one run of a model to the next."""

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import MessageConstraint, irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.tensors import AnyTensor, element_type, shape_of
from qopt.dialects.tf_type import ResourceType
from qopt.dialects.tfl.base import IRDLTflOp
from qopt.dialects.tfl.rules import clash

_NAME = MessageConstraint(StringAttr, "attribute 'container' or 'shared_name' must be a string")


@irdl_op_definition
class VarHandleOp(IRDLTflOp):
    """Names a variable. Handles with the same `container` and `shared_name` stand for the same one."""

    name = "tfl.var_handle"

    output = result_def(AnyTensor)
    container = prop_def(_NAME, default_value=StringAttr(""))
    shared_name = prop_def(_NAME, default_value=StringAttr(""))

    def verify_types(self) -> None:
        _declared_contents(self.output)


@irdl_op_definition
class ReadVariableOp(IRDLTflOp):
    """Gives what a variable holds."""

    name = "tfl.read_variable"

    resource_id = operand_def(AnyTensor)
    output = result_def(AnyTensor)

    traits = traits_def(MemoryReadEffect())

    def verify_types(self) -> None:
        _verify_access("reads", self.resource_id, self.output.type)


@irdl_op_definition
class AssignVariableOp(IRDLTflOp):
    """Replaces what a variable holds."""

    name = "tfl.assign_variable"

    resource_id = operand_def(AnyTensor)
    value = operand_def(AnyTensor)

    traits = traits_def(MemoryWriteEffect())

    def verify_types(self) -> None:
        _verify_access("assigns", self.resource_id, self.value.type)


def _declared_contents(handle: SSAValue) -> tuple[Attribute, ...]:
    """What the handle's type says that its variable holds. It need not say."""
    resource = element_type(handle.type)
    if not isinstance(resource, ResourceType):
        raise VerifyException(f"needs a tensor of !tf_type.resource for a handle, not {handle.type}")
    return resource.data


def _verify_access(verb: str, handle: SSAValue, accessed: Attribute) -> None:
    """Runtimes copy a variable's bytes, so an access converts nothing."""
    for held in _declared_contents(handle):
        if held is accessed:
            continue
        if element_type(held) != element_type(accessed) or clash(shape_of(held), shape_of(accessed)):
            raise VerifyException(f"{verb} {accessed}, but its variable holds {held}; make them the same")
