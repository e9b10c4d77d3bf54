"""Drivers that misbehave on some images, and otherwise answer as the real one does."""

import os
import signal
import time

from anysize.runtime.opencl.probes.image_queries import ImageQueries, NotCreated
from anysize.runtime.opencl.probes.image_rules import Format


class WrongAnswers(ImageQueries):
    """Gets the n-th query wrong for images of width n, and refuses those of width 12."""

    def answers(self, case):
        if case.size[0] == 12:
            raise NotCreated("CL_OUT_OF_RESOURCES", True)
        answers = super().answers(case)
        return answers | {list(answers)[case.size[0] - 1]: 999}


class IgnoresPadding(ImageQueries):
    def answers(self, case):
        return super().answers(case._replace(row_pitch=0, slice_pitch=0))


class CrashesOnCopies(ImageQueries):
    def answers(self, case):
        if case.combination.host == "copy" and case.size[0] == 5:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().answers(case)


class Hangs(ImageQueries):
    def answers(self, case):
        if case.size[0] == 12:
            time.sleep(600)
        return super().answers(case)


class OnlyItsOwnFormat(ImageQueries):
    def formats(self, kind, access):
        return [Format.of_codes(0x4076, 0x10D2)]
