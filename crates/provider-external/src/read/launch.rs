//! The outcome of a launch.

use anyhow::{Context, Result, bail, ensure};
use tenon_model::{Labels, OfferingScope};
use tenon_proto::provider::v1 as wire;
use tenon_proto::provider::v1::create_instances_response::State;
use tenon_provider::{CapacityError, CapacityErrorKind, LaunchOutcome, LaunchedInstance};

use super::machine::{self, MAX_ENTRIES};
use super::{Capabilities, at_most, syntax};

const MAX_CAPACITY_ERRORS: usize = 1000;
const MAX_IMAGE_ID_LENGTH: usize = 512;
const MAX_ANNOTATION_BYTES: usize = 16 << 10;

/// `None` while it is pending.
pub fn launch(
    answer: wire::CreateInstancesResponse,
    count: u32,
    capabilities: &Capabilities,
) -> Result<Option<LaunchOutcome>> {
    let State::Settled(mut settled) = answer.state.context("it is neither pending nor settled")? else {
        return Ok(None);
    };
    let brought = settled.instances.len();
    ensure!(brought <= count as usize, "it has {brought} instances, and {count} were asked for");
    at_most(MAX_CAPACITY_ERRORS, "capacity errors", settled.capacity_errors.len())?;

    let mut outcome = LaunchOutcome::default();
    settled.instances.sort_by(|left, right| left.provider_id.cmp(&right.provider_id));
    for created in settled.instances {
        let id = created.provider_id.clone();
        capabilities.check_id(&id)?;
        if outcome.instances.last().is_some_and(|previous| previous.provider_id == id) {
            bail!("{id} is listed twice");
        }
        outcome.instances.push(instance(created).context(id)?);
    }
    for error in settled.capacity_errors {
        let errors =
            if error.only_this_class { &mut outcome.class_errors } else { &mut outcome.capacity_errors };
        errors.push(capacity_error(error).context("a capacity error")?);
    }
    Ok(Some(outcome))
}

fn instance(created: wire::CreatedInstance) -> Result<LaunchedInstance> {
    machine::name("instance type", &created.instance_type)?;
    machine::name("zone", &created.zone)?;
    let capacity_type = machine::capacity_type(created.capacity_type)?;
    let derived = machine::derived_labels(&created.instance_type, &created.zone, capacity_type);
    machine::agree(&created.labels, &derived)?;
    let (capacity, allocatable) = machine::resources(&created.capacity, &created.allocatable)?;
    at_most(MAX_IMAGE_ID_LENGTH, "characters in its image id", created.image_id.chars().count())?;
    check_annotations(&created.annotations)?;
    Ok(LaunchedInstance {
        labels: machine::labels(&created.labels)?.into_iter().chain(derived).collect(),
        provider_id: created.provider_id,
        image_id: created.image_id,
        annotations: created.annotations,
        capacity,
        allocatable,
    })
}

fn check_annotations(annotations: &Labels) -> Result<()> {
    at_most(MAX_ENTRIES, "annotations", annotations.len())?;
    let bytes = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
    at_most(MAX_ANNOTATION_BYTES, "bytes of annotations", bytes)?;
    annotations.keys().try_for_each(|key| machine::key(key))
}

fn capacity_error(error: wire::CapacityError) -> Result<CapacityError> {
    ensure!(!error.code.is_empty(), "it has no code");
    error.instance_type.iter().try_for_each(|name| machine::name("instance type", name))?;
    error.zone.iter().try_for_each(|zone| machine::name("zone", zone))?;
    let capacity_type = error.capacity_type.map(machine::capacity_type).transpose()?;
    Ok(CapacityError {
        scope: OfferingScope { instance_type: error.instance_type, zone: error.zone, capacity_type },
        kind: CapacityErrorKind::SoldOut,
        code: syntax::text(error.code),
        message: syntax::text(error.message),
    })
}
