"""Resource types that do nothing, for moto's CloudFormation. Python loads this file by its name."""

import os

import moto.awslambda.models  # first, so that a placeholder replaces one of its types
from moto.core.common_models import CloudFormationModel
from moto.iam.models import ManagedPolicy


def placeholder(resource_type, attribute):
    class Placeholder(CloudFormationModel):
        __module__ = "moto.cloudformation"  # moto reads the service from this
        cloudformation_type = staticmethod(lambda: resource_type)
        cloudformation_name_type = staticmethod(lambda: None)
        has_cfn_attr = staticmethod(lambda name: name == attribute)

        @classmethod
        def create_from_cloudformation_json(cls, name, *args, **kwargs):
            resource = cls()
            resource.physical_resource_id = name
            return resource

        def get_cfn_attribute(self, name):
            return os.environ.get(f"PLACEHOLDER_{name}", self.physical_resource_id)

    return Placeholder


PLACEHOLDERS = [
    # moto lacks these two, and other resources refer to them.
    placeholder("AWS::CloudWatch::Alarm", "Arn"),
    placeholder("AWS::Lambda::Url", "FunctionUrl"),
    # With its own, moto would take the messages and look for Docker to run the functions in.
    placeholder("AWS::Lambda::EventSourceMapping", "Id"),
]

# moto forgets a resource that it cannot update. The tests read these from the template, so they may stay as they are.
for model in [*PLACEHOLDERS, ManagedPolicy]:
    model.update_from_cloudformation_json = staticmethod(lambda original_resource, **_: original_resource)
