"""Changing the import is the whole port."""

import inspect

import pytest
import scipy.ndimage

from anysize import ndimage


def parameters(function):
    return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("name", scipy.ndimage.__all__)
def test_each_of_scipys_functions_has_its_signature(name):
    assert name in ndimage.__all__
    assert parameters(getattr(ndimage, name)) == parameters(getattr(scipy.ndimage, name))
