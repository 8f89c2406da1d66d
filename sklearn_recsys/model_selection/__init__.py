"""Splits of an interaction log that keep the future out of training. They work as `cv=`."""

from ._splitters import LeaveLastOut, TimeSplit

__all__ = ["LeaveLastOut", "TimeSplit"]

LeaveLastOut.__module__ = TimeSplit.__module__ = __name__  # for pickles, as with the estimators
