//! Lets Ensue's other crates write out a `#[non_exhaustive]` struct, and still be told of a field that they miss.

/// A struct with a twin that has the same fields, and is exhaustive.
pub trait Record {
    /// The twin.
    type Parts;
}

/// Names the twin, since a struct expression cannot begin with `<T as Record>`.
pub type Parts<T> = <T as Record>::Parts;

/// Goes around a struct expression. A base for the other fields is written `..base.into()`.
///
/// It is not for users: a field may be added in any release.
#[doc(hidden)]
#[macro_export]
macro_rules! record {
    ($name:ident { $($fields:tt)* }) => {
        $name::from($crate::parts::Parts::<$name> { $($fields)* })
    };
}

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
