//! What every vme service needs: callers, errors, the clock, and calling another service.
