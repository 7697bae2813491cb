//! JSON values as other systems write them: numbers in strings, ids as numbers, keys in any letter case.

use std::{borrow::Cow, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor, value::StrDeserializer},
};
use serde_json::Value;

use crate::{Time, text::quoted, time::parse_time};

/// For `deserialize_with`: reads a field as `Written`, and keeps it as a plain value.
pub(crate) fn via<'de, Written, T, D>(deserializer: D) -> Result<T, D::Error>
where
    Written: Deserialize<'de> + Into<T>,
    D: Deserializer<'de>,
{
    Written::deserialize(deserializer).map(Into::into)
}

pub(crate) fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Time, D::Error> {
    parse_time(&Text::deserialize(deserializer)?.0).map_err(Error::custom)
}

/// A string, borrowed unless it has escapes.
#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// A finite number: bare, in a string, or alone in a list.
#[derive(Clone, Copy)]
pub(crate) struct Number(pub f64);

impl From<Number> for f64 {
    fn from(number: Number) -> Self {
        number.0
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberVisitor).map(Self)
    }
}

struct NumberVisitor;

impl<'de> Visitor<'de> for NumberVisitor {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_f64<E>(self, number: f64) -> Result<f64, E> {
        Ok(number)
    }

    fn visit_i64<E>(self, number: i64) -> Result<f64, E> {
        Ok(number as f64)
    }

    fn visit_u64<E>(self, number: u64) -> Result<f64, E> {
        Ok(number as f64)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<f64, E> {
        let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| E::custom(format_args!("{} is not a number", quoted(text))))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<f64, A::Error> {
        match list.next_element::<Number>()? {
            Some(only) if list.next_element::<IgnoredAny>()?.is_none() => Ok(only.0),
            _ => Err(Error::invalid_type(Unexpected::Seq, &self)),
        }
    }
}

/// A whole [`Number`].
#[derive(Clone, Copy)]
pub(crate) struct Count<T>(pub T);

impl From<Count<u32>> for u32 {
    fn from(count: Count<u32>) -> Self {
        count.0
    }
}

impl<'de, T: TryFrom<i64>> Deserialize<'de> for Count<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        let Number(number) = Number::deserialize(deserializer)?;
        let whole = T::try_from(number as i64).ok().filter(|_| number.fract() == 0.0 && number.abs() < EXACT_BELOW);
        whole.map(Self).ok_or_else(|| Error::custom(format_args!("{number:?} is not a whole number in range")))
    }
}

/// An id or a location: a string or an integer.
#[derive(Default)]
pub(crate) struct Name(pub String);

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.0
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NameVisitor).map(Self)
    }
}

struct NameVisitor;

impl Visitor<'_> for NameVisitor {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string or an integer")
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_u64<E>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }
}

/// A grid location. GOFLEX has named coordinates in its place, which say nothing about the grid.
pub(crate) struct Place(pub String);

impl<'de> Deserialize<'de> for Place {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let is_point = |point: &Value| match point {
            Value::Object(coordinates) => coordinates.keys().any(|key| spells(key, "latitude")),
            other => other.is_null(),
        };
        match Value::deserialize(deserializer)? {
            Value::String(name) => Ok(Self(name)),
            Value::Object(points) if points.values().all(is_point) => Ok(Self(String::new())),
            other => Name::deserialize(other).map(|name| Self(name.0)).map_err(Error::custom),
        }
    }
}

/// A derived struct, read from an object whose keys may be in any letter case, with or without `_` between words.
/// `UNKNOWN` says what becomes of other keys.
pub(crate) struct Keyed<T, const UNKNOWN: u8>(pub T);

/// An unknown key is skipped, unless its name says that it constrains: then it is an error, because ignoring a new
/// or mistyped constraint would change the offer's meaning in silence.
pub(crate) type Object<T> = Keyed<T, SKIP_HARMLESS>;
/// Every unknown key is skipped.
pub(crate) type Open<T> = Keyed<T, SKIP_ALL>;
/// An unknown key is shown to the struct, which denies it.
pub(crate) type Closed<T> = Keyed<T, SKIP_NONE>;

const SKIP_NONE: u8 = 0;
const SKIP_HARMLESS: u8 = 1;
const SKIP_ALL: u8 = 2;

impl<'de, T: Deserialize<'de>, const UNKNOWN: u8> Deserialize<'de> for Keyed<T, UNKNOWN> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(KeyedVisitor::<T, UNKNOWN>(PhantomData)).map(Self)
    }
}

struct KeyedVisitor<T, const UNKNOWN: u8>(PhantomData<T>);

impl<'de, T: Deserialize<'de>, const UNKNOWN: u8> Visitor<'de> for KeyedVisitor<T, UNKNOWN> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::deserialize(KnownKeys::<A, UNKNOWN> { map, fields: &[] })
    }
}

/// Shows a struct the keys that it knows, spelled as it spells them.
struct KnownKeys<A, const UNKNOWN: u8> {
    map: A,
    fields: &'static [&'static str],
}

impl<'de, A: MapAccess<'de>, const UNKNOWN: u8> Deserializer<'de> for KnownKeys<A, UNKNOWN> {
    type Error = A::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_map(self.map)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        visitor.visit_map(Self { fields, ..self })
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de, A: MapAccess<'de>, const UNKNOWN: u8> MapAccess<'de> for KnownKeys<A, UNKNOWN> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        while let Some(Text(key)) = self.map.next_key()? {
            let mut fields = self.fields.iter().copied();
            let field = fields.clone().find(|&field| field == key).or_else(|| fields.find(|field| spells(&key, field)));
            if let Some(field) = field.or((UNKNOWN == SKIP_NONE).then_some(&key)) {
                return seed.deserialize(StrDeserializer::new(field)).map(Some);
            }
            if UNKNOWN == SKIP_ALL || !names_a_constraint(&key) {
                self.map.next_value::<IgnoredAny>()?;
            } else if !is_empty(&self.map.next_value()?) {
                return Err(Error::custom(format_args!("{} is a constraint that is not supported", quoted(&key))));
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}

/// Whether an offer's key names this field, in any letter case and with or without separators.
pub fn spells(key: &str, field: &str) -> bool {
    let letters = key.bytes().filter(|byte| !matches!(byte, b'_' | b'-' | b' '));
    key.len() >= field.len()
        && letters.map(|byte| byte.to_ascii_lowercase()).eq(field.bytes().map(|byte| byte.to_ascii_lowercase()))
}

fn names_a_constraint(key: &str) -> bool {
    let holds = |word: &[u8]| key.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word));
    holds(b"constraint") || holds(b"uncertain")
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(list) => list.is_empty(),
        Value::Object(fields) => fields.values().all(Value::is_null),
        _ => false,
    }
}
