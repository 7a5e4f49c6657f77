//! Takes a document apart while it is parsed, so that only one item of a list is ever in memory whole.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::ensure_not_too_many;

/// About the bytes of memory that a value takes, without its text.
pub const SIZE_OF_A_VALUE: usize = 32;
/// An API server stores no object above 3 MiB.
const MAX_OBJECT_MEBIBYTES: usize = 64;
/// Above this, not every whole number is a float.
const LARGEST_EXACT_FLOAT: f64 = (1u64 << 53) as f64;

const NO_OBJECT: &str = "a Kubernetes object has fields such as apiVersion and kind";
const NO_SEPARATOR: &str = "it has a duplicate kind and metadata: put a line of --- between two objects";

/// What a reader keeps of each object.
pub trait Kept {
    /// `repeated_keys` are the paths of the keys that were given twice. `object` has the later values.
    fn keep(object: Value, repeated_keys: Vec<String>) -> Self;

    /// Takes this type, unless it has a kind of its own.
    fn inherit(&mut self, item_type: &ItemType);
}

impl Kept for Value {
    fn keep(object: Value, _: Vec<String>) -> Self {
        object
    }

    fn inherit(&mut self, item_type: &ItemType) {
        if let Some(fields) = self.as_object_mut().filter(|fields| !fields.contains_key("kind")) {
            fields.insert("kind".into(), item_type.kind.as_str().into());
            fields.insert("apiVersion".into(), item_type.api_version.as_str().into());
        }
    }
}

/// The API server leaves the type out of the items of a PodList and its like.
pub struct ItemType {
    pub api_version: String,
    pub kind: String,
}

impl ItemType {
    fn of(list: &Map<String, Value>) -> Option<Self> {
        let kind = list.get("kind")?.as_str()?.strip_suffix("List").filter(|kind| !kind.is_empty())?;
        Some(Self { api_version: list.get("apiVersion")?.as_str()?.to_owned(), kind: kind.to_owned() })
    }
}

/// The objects that a document stands for: itself, or the items of a list.
pub struct Found<T> {
    pub objects: Vec<T>,
    /// The bytes that they would take if they were kept whole.
    pub size: usize,
    /// The first thing that is no object, and its place among them.
    pub fault: Option<(usize, &'static str)>,
}

impl<'de, T: Kept> Deserialize<'de> for Found<T> {
    fn deserialize<D: Deserializer<'de>>(document: D) -> Result<Self, D::Error> {
        let mut found = Self { objects: Vec::new(), size: 0, fault: None };
        Finder { found: &mut found, item_type: None }.deserialize(document)?;
        Ok(found)
    }
}

/// Reads what stands where an object is expected.
struct Finder<'a, T> {
    found: &'a mut Found<T>,
    item_type: Option<&'a ItemType>,
}

impl<T> Finder<'_, T> {
    fn refuse<E>(self, fault: &'static str) -> Result<(), E> {
        self.found.fault.get_or_insert((self.found.objects.len(), fault));
        Ok(())
    }
}

impl<'de, T: Kept> DeserializeSeed<'de> for Finder<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, T: Kept> Visitor<'de> for Finder<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a Kubernetes object")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    /// The usual error would quote the text, which may be the whole file.
    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        self.refuse(NO_OBJECT)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Finder { found: self.found, item_type: self.item_type })?.is_some() {
            ensure_not_too_many(self.found.objects.len()).map_err(Error::custom)?;
        }
        Ok(())
    }

    /// As for kubectl, whatever has `items` is a list. Its `kind` may come after them.
    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let (mut fields, mut builder) = (Map::new(), Builder::default());
        let (first_item, mut is_list) = (self.found.objects.len(), false);
        while let Some(key) = entries.next_key::<String>()? {
            if key == "items" {
                is_list = true;
                let item_type = ItemType::of(&fields);
                entries.next_value_seed(Finder { found: self.found, item_type: item_type.as_ref() })?;
            } else {
                builder.add_field(&mut fields, key, &mut entries)?;
            }
        }
        self.found.size += builder.size;

        let is_repeated = |key| builder.repeated_keys.iter().any(|path| path == key);
        if is_list {
            if let Some(item_type) = ItemType::of(&fields) {
                self.found.objects[first_item..].iter_mut().for_each(|item| item.inherit(&item_type));
            }
            // `kubectl get >> file` leaves no separator between lists, and all their items have been read.
            if fields.get("kind").and_then(Value::as_str).is_none_or(|kind| kind.ends_with("List"))
                && !fields.contains_key("spec")
            {
                return Ok(());
            }
        }
        if is_repeated("kind") && is_repeated("metadata") {
            return self.refuse(NO_SEPARATOR);
        }
        if !fields.is_empty() {
            let mut object = Value::Object(fields);
            self.item_type.iter().for_each(|item_type| object.inherit(item_type));
            self.found.objects.push(T::keep(object, builder.repeated_keys));
        }
        Ok(())
    }
}

/// Builds the values of one object, as kubectl would send them.
#[derive(Default)]
struct Builder {
    size: usize,
    /// Relative to the value that is being built.
    repeated_keys: Vec<String>,
}

impl Builder {
    fn add_field<'de, A: MapAccess<'de>>(
        &mut self,
        fields: &mut Map<String, Value>,
        key: String,
        entries: &mut A,
    ) -> Result<(), A::Error> {
        self.size += key.len();
        let known = self.repeated_keys.len();
        let value = entries.next_value_seed(&mut *self)?;
        self.prefix_paths(known, &key);
        if fields.contains_key(&key) {
            self.repeated_keys.push(key.clone());
        }
        fields.insert(key, value);
        Ok(())
    }

    fn prefix_paths(&mut self, from: usize, parent: impl fmt::Display) {
        for path in &mut self.repeated_keys[from..] {
            let separator = if path.starts_with('[') { "" } else { "." };
            *path = format!("{parent}{separator}{path}");
            self.size += path.len();
        }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Builder {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.size += SIZE_OF_A_VALUE;
        if self.size > MAX_OBJECT_MEBIBYTES << 20 {
            return Err(Error::custom(format!("one object is larger than {MAX_OBJECT_MEBIBYTES} MiB")));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i128<E>(self, value: i128) -> Result<Value, E> {
        Ok((value as f64).into())
    }

    fn visit_u128<E>(self, value: u128) -> Result<Value, E> {
        Ok((value as f64).into())
    }

    /// `2.0` reaches the API server as `2`.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        let is_whole = value.fract() == 0.0 && value.abs() <= LARGEST_EXACT_FLOAT;
        Ok(if is_whole { (value as i64).into() } else { value.into() })
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        self.size += text.len();
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut values = Vec::new();
        loop {
            let known = self.repeated_keys.len();
            let Some(value) = items.next_element_seed(&mut *self)? else { return Ok(values.into()) };
            self.prefix_paths(known, format_args!("[{}]", values.len()));
            values.push(value);
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = entries.next_key()? {
            self.add_field(&mut fields, key, &mut entries)?;
        }
        Ok(fields.into())
    }
}
