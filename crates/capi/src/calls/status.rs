//! The fields of a status, and its forms in Fortran, which have the same bytes.

use crate::prelude::*;

pub fn status_get_source(status: Statuses) -> Result<i64> {
    Ok(status.required()?.field(Constant::F_SOURCE))
}

pub fn status_get_tag(status: Statuses) -> Result<i64> {
    Ok(status.required()?.field(Constant::F_TAG))
}

pub fn status_get_error(status: Statuses) -> Result<i64> {
    Ok(status.required()?.field(Constant::F_ERROR))
}

pub fn status_set_source(status: Statuses, source: i64) -> Result {
    status.required().map(|status| status.set_field(Constant::F_SOURCE, source))
}

pub fn status_set_tag(status: Statuses, tag: i64) -> Result {
    status.required().map(|status| status.set_field(Constant::F_TAG, tag))
}

pub fn status_set_error(status: Statuses, err: i64) -> Result {
    status.required().map(|status| status.set_field(Constant::F_ERROR, err))
}

pub fn test_cancelled(status: Statuses) -> Result<bool> {
    Ok(status.required()?.outcome().1)
}

pub fn status_set_cancelled(status: Statuses, flag: bool) -> Result {
    status.required().map(|status| status.set_outcome(status.outcome().0, flag))
}

pub fn status_c2f(c_status: Statuses, f_status: Statuses) -> Result {
    f_status.copy_from(c_status)
}

pub fn status_c2f08(c_status: Statuses, f08_status: Statuses) -> Result {
    f08_status.copy_from(c_status)
}

pub fn status_f2c(f_status: Statuses, c_status: Statuses) -> Result {
    c_status.copy_from(f_status)
}

pub fn status_f2f08(f_status: Statuses, f08_status: Statuses) -> Result {
    f08_status.copy_from(f_status)
}

pub fn status_f082c(f08_status: Statuses, c_status: Statuses) -> Result {
    c_status.copy_from(f08_status)
}

pub fn status_f082f(f08_status: Statuses, f_status: Statuses) -> Result {
    f_status.copy_from(f08_status)
}
