//! Macros that give a type its layout in CBOR. A struct is an array of its fields, and an enum's value is an array
//! of its variant's number and fields. A reader skips fields at the end that it does not know, and takes an
//! `Option` that is missing there for `None`, so a release can add a field without a new format.

use minicbor::decode::Error;
use minicbor::{Decode, Decoder};

pub struct Fields<'d, 'b> {
    decoder: &'d mut Decoder<'b>,
    left: u64,
}

impl<'d, 'b> Fields<'d, 'b> {
    pub fn open(decoder: &'d mut Decoder<'b>) -> Result<Self, Error> {
        let left = decoder.array()?.ok_or_else(|| Error::message("an array has no length"))?;
        Ok(Self { decoder, left })
    }

    pub fn take<T: Decode<'b, ()>>(&mut self) -> Result<T, Error> {
        if self.left == 0 {
            return T::nil().ok_or_else(|| Error::message("a field is missing"));
        }
        self.left -= 1;
        self.decoder.decode()
    }

    pub fn skip_rest(self) -> Result<(), Error> {
        (0..self.left).try_for_each(|_| self.decoder.skip())
    }
}

/// Implements both of minicbor's traits from two expressions.
macro_rules! layout {
    ($type:ty, |$value:ident, $encoder:ident| $encode:expr, |$decoder:ident| $decode:expr) => {
        impl minicbor::Encode<()> for $type {
            fn encode<W: minicbor::encode::Write>(
                &self,
                $encoder: &mut minicbor::Encoder<W>,
                (): &mut (),
            ) -> Result<(), minicbor::encode::Error<W::Error>> {
                let $value = self;
                $encode;
                Ok(())
            }
        }

        impl<'b> minicbor::Decode<'b, ()> for $type {
            fn decode(
                $decoder: &mut minicbor::Decoder<'b>,
                (): &mut (),
            ) -> Result<Self, minicbor::decode::Error> {
                $decode
            }
        }
    };
}

macro_rules! structs {
    ($($type:ident { $($field:ident),* $(,)? })*) => {$(
        layout!(
            $type,
            |value, encoder| encoder.array([$(stringify!($field)),*].len() as u64)?$(.encode(&value.$field)?)*,
            |decoder| {
                let mut fields = Fields::open(decoder)?;
                let value = Self { $($field: fields.take()?),* };
                fields.skip_rest().map(|()| value)
            }
        );
    )*};
}

macro_rules! enums {
    ($($type:ident { $($number:literal $variant:ident $(($($a:ident),*))? $({ $($b:ident),* })?),* $(,)? })*) => {$(
        layout!(
            $type,
            |value, encoder| match value {
                $(Self::$variant $(($($a),*))? $({ $($b),* })? => encoder
                    .array(["number" $($(, stringify!($a))*)? $($(, stringify!($b))*)?].len() as u64)?
                    .u32($number)?
                    $($(.encode($a)?)*)?
                    $($(.encode($b)?)*)?,)*
            },
            |decoder| {
                let mut fields = Fields::open(decoder)?;
                let value = match fields.take::<u32>()? {
                    $($number => {
                        $($(let $a = fields.take()?;)*)?
                        Self::$variant $(($($a),*))? $({ $($b: fields.take()?),* })?
                    })*
                    unknown => return Err(minicbor::decode::Error::unknown_variant(unknown.into())),
                };
                fields.skip_rest().map(|()| value)
            }
        );
    )*};
}

pub(super) use {enums, layout, structs};
