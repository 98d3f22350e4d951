//! Lets Ensue's other crates construct a `#[non_exhaustive]` struct, and still get a compile error for a missing field.
//!
//! Rust forbids a struct expression for such a struct outside its own crate. So `FromParts!` generates an exhaustive
//! struct with the same fields, and `record!` constructs that one and converts it.

/// A `#[non_exhaustive]` struct for which an exhaustive struct with the same fields has been generated.
pub trait Record {
    /// The exhaustive struct with the same fields.
    type Parts;
}

/// The exhaustive struct for `T`. The alias is needed because a struct expression cannot begin with `<T as Record>`.
pub type Parts<T> = <T as Record>::Parts;

/// Constructs one of this crate's structs from a struct expression. To take the remaining fields from another value,
/// write `..base.into()`.
///
/// This macro is not for users, because a field may be added in any release.
#[doc(hidden)]
#[macro_export]
macro_rules! record {
    ($name:ident { $($fields:tt)* }) => {
        $name::from($crate::parts::Parts::<$name> { $($fields)* })
    };
}

/// Derives `Record` for a struct: generates the exhaustive struct, and the conversions in both directions.
macro_rules! FromParts {
    ($(#[$meta:meta])* pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $kind:ty,)+ }) => {
        const _: () = {
            pub struct Parts {
                $(pub $field: $kind,)+
            }

            impl $crate::parts::Record for $name {
                type Parts = Parts;
            }

            #[doc(hidden)]
            impl From<Parts> for $name {
                fn from(Parts { $($field),+ }: Parts) -> Self {
                    Self { $($field),+ }
                }
            }

            #[doc(hidden)]
            impl From<$name> for Parts {
                fn from($name { $($field),+ }: $name) -> Self {
                    Self { $($field),+ }
                }
            }
        };
    };
}

pub(crate) use FromParts;
