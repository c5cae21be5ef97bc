const FORMATS = Dict(nothing => 0, :zarr => Raw.KVIKIO_FORMAT_ZARR, :hdf5 => Raw.KVIKIO_FORMAT_HDF5,
                     :netcdf4 => Raw.KVIKIO_FORMAT_NETCDF4, :npy => Raw.KVIKIO_FORMAT_NPY, :safetensors => Raw.KVIKIO_FORMAT_SAFETENSORS)
const COMPRESSIONS = Dict(nothing => 0, :gzip => Raw.KVIKIO_COMPRESSION_GZIP, :zstd => Raw.KVIKIO_COMPRESSION_ZSTD,
                          :blosc => Raw.KVIKIO_COMPRESSION_BLOSC)

function choice(table::AbstractDict, key)
    folded = key isa Union{Symbol,AbstractString} ? Symbol(lowercase(String(key))) : key
    return get(() -> throw(ArgumentError("$(repr(key)) is none of $(keys(table))")), table, folded)
end
# Returns the text as a String, and throws if it holds a NUL.
c_text(text::AbstractString) = (Base.unsafe_convert(Cstring, String(text)); String(text))

# Calls `use` with a kvikio_array_spec, and keeps what the spec points to alive meanwhile.
function with_spec(use::F, ::Type{T}, dims; chunk_size=nothing, shard_size=nothing, compression=nothing, level::Integer=0,
                   shuffle::Bool=false, checksum::Bool=false, replace::Bool=false, format=nothing, fill_value=zero(T),
                   dimension_names=nothing, attributes::AbstractString="", unlimited=()) where {F,T}
    rank = length(dims)
    listed(list, what) = list === nothing ? nothing : c_shape(list, rank, what)
    address(list) = list === nothing ? C_NULL : pointer(list)
    dimension_names === nothing || length(dimension_names) == rank || throw(DimensionMismatch("`dimension_names` needs $rank"))
    names = dimension_names === nothing ? nothing : c_order(String, c_text.(dimension_names))
    kept = (c_shape(dims, rank, "size"), listed(chunk_size, "chunk_size"), listed(shard_size, "shard_size"), T[fill_value],
            names === nothing ? nothing : Cstring.(pointer.(names)), c_text(attributes))
    flags = shuffle * Raw.KVIKIO_CREATE_SHUFFLE | checksum * Raw.KVIKIO_CREATE_CHECKSUM | replace * Raw.KVIKIO_CREATE_REPLACE
    all(in(1:rank), unlimited) || throw(DimensionMismatch("`unlimited` lists dimensions from 1 to $rank"))
    unlimited_dimensions = reduce(|, (1 << (rank - axis) for axis in unlimited); init=0)
    GC.@preserve kept names begin
        shape, chunk_shape, shard_shape, fill_value, dimension_names, attributes = address.(kept)
        use(Ref(Raw.kvikio_array_spec(; flags, format=choice(FORMATS, format), element_type=choice(ELEMENT_TYPES, T), rank,
                                      shape, chunk_shape, shard_shape, compression=choice(COMPRESSIONS, compression), level,
                                      fill_value, dimension_names, attributes, unlimited_dimensions)))
    end
end

"""
    create_array([f,] path, name, T, size; keywords...)::StoredArray

Creates an array, and opens it for reading and writing.
The keywords follow C's `kvikio_array_spec`: `chunk_size`, `shard_size`, `compression` (`:gzip`, `:zstd` or
`:blosc`), `level`, `shuffle`, `checksum`, `replace`, `format` (`:zarr`, `:hdf5`, `:netcdf4`, `:npy` or
`:safetensors`), `fill_value`, `dimension_names`, `attributes` as JSON, and `unlimited`, the dimensions that can
grow in HDF5 and NetCDF-4.
"""
function create_array(path::AbstractString, name::AbstractString, ::Type{T}, dims; keywords...) where {T}
    return with_spec(T, dims; keywords...) do spec
        wrap_array(produce(Ptr{Raw.kvikio_array}, Raw.kvikio_array_create, path, name, spec, C_NULL))
    end
end

create_array(f::Function, arguments...; keywords...) = close_after(f, create_array(arguments...; keywords...))

"""
    join_tiles(path, name, T, size, tiles; keywords...)

Makes a virtual HDF5 dataset. Each tile is `(path, name, first_indices)`.
"""
function join_tiles(path::AbstractString, name::AbstractString, ::Type{T}, dims, tiles; keywords...) where {T}
    kept = [(c_text(file), c_text(dataset), c_shape(start .- 1, length(dims), "first_indices")) for (file, dataset, start) in tiles]
    GC.@preserve kept with_spec(T, dims; keywords...) do spec
        listed = Raw.kvikio_tile[Raw.kvikio_tile(pointer.(tile)...) for tile in kept]
        check(Raw.kvikio_array_join(path, name, spec, listed, length(listed), C_NULL))
    end
end

"""
    create_group(path, name=""; attributes="", format=nothing)

Creates a group. `attributes` is a JSON object, and `format` is `:zarr`, `:hdf5` or `:netcdf4`.
"""
function create_group(path::AbstractString, name::AbstractString=""; attributes::AbstractString="", format=nothing)
    return check(Raw.kvikio_group_create(path, name, choice(FORMATS, format), attributes, C_NULL))
end

"""
    list_group(path, name="")

Returns a named tuple with the names of the group's `arrays` and `groups`, and its `attributes` as JSON.
"""
function list_group(path::AbstractString, name::AbstractString="")
    return with_group(path, name) do group
        (; arrays=members_of(group, Raw.KVIKIO_MEMBER_ARRAY), groups=members_of(group, Raw.KVIKIO_MEMBER_GROUP),
         attributes=text_from(Raw.kvikio_group_attributes, group))
    end
end

function with_group(use::F, path::AbstractString, name::AbstractString) where {F}
    group = produce(Ptr{Raw.kvikio_group}, Raw.kvikio_group_list, path, name, C_NULL)
    try
        return use(group)
    finally
        Raw.kvikio_group_free(group)
    end
end

# Returns the names of the members of one kind.
function members_of(group::Ptr{Raw.kvikio_group}, wanted::Integer)
    names, member, kind = String[], Ref{Cstring}(), Ref{Int32}()
    for number in 1:produce(Csize_t, Raw.kvikio_group_member_count, group)
        check(Raw.kvikio_group_member(group, number - 1, member, kind))
        kind[] == wanted && push!(names, unsafe_string(member[]))
    end
    return names
end

"""
    open_arrays(path, name="")::Dict{String,StoredArray}

Opens all arrays of a group for reading, such as the tensors of a model. A file's header is read once.
"""
function open_arrays(path::AbstractString, name::AbstractString="")
    return with_group(path, name) do group
        open_member(member) = member => wrap_array(produce(Ptr{Raw.kvikio_array}, Raw.kvikio_group_open_array, group, member))
        Dict{String,StoredArray}(map(open_member, members_of(group, Raw.KVIKIO_MEMBER_ARRAY)))
    end
end
