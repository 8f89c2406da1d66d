"""What all estimators share: checked parameters, stored state, tasks and callbacks."""
